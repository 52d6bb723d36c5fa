"""Settle the task, the loss, the followed output and the scale, from the options and the model."""
