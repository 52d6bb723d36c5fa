"""Summaries, contrasts and regions: arrays in, tables out."""
