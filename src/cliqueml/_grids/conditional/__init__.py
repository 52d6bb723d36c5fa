"""Each feature's distribution given the other columns. No model here sees the target."""
