"""What the notes need to know of the rows that the grids come from."""

from cliqueml._data.table import Table


class Reference:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.n_rows = table.n_rows

    def holds(self, table: Table) -> bool:
        """Say whether these are the very rows that the grids come from."""
        return table is self.table

    def forget_rows(self) -> None:
        pass
