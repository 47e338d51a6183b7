"""Source models: what the undistorted signal is taken to be. One file holds a model's cost and score."""
