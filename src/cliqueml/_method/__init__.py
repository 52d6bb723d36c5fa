"""The paper's definitions: grids, losses and folds."""
