"""Each feature's distribution given the other columns. No model here sees the target.

- A number or date: Ridge regression on the raw scale or on normal scores, with any splines,
  products and ratios that its residuals ask for. The best by held-out pinball loss wins, and
  boosted trees add any pattern that it leaves. The quantiles are those of the residuals of similar
  rows.
- Up to 30 levels or 8 numbers; being missing: Logistic regression on such a ridge's scores, chosen
  by held-out log loss
- A group, or more levels: The whole values of the rows that such a ridge finds most alike
"""
