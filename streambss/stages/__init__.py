"""The stages of which an inverse is a chain. One file holds a stage's kernel, gradient and saved form."""
