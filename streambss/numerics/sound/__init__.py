"""The curve under which a signal is most predictable: maximum likelihood with a short-term autoregressive source."""
