"""A result's findings, and their forms as text, JSON, CSV and a report."""
