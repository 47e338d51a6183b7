"""The learner: it runs the models over the sliding window, inline or in the background, and only makes inverses."""
