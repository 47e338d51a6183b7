"""What `wiener` and `pnl` share: the search for a fit to one batch, and the tracker that runs it on a stream."""
