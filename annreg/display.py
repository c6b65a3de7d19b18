"""Results show as a short table, in a terminal and in a notebook."""

from html import escape

TitledRows = tuple[str, list[tuple[str, str]]]


class Table:
    def table(self) -> TitledRows:
        """A title, and rows of name and value."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, rows = self.table()
        width = max(len(name) for name, _ in rows)
        return "\n".join([title, *(f"  {name:<{width}}  {value}" for name, value in rows)])

    def _repr_html_(self) -> str:
        title, rows = self.table()
        left = 'style="text-align:left"'
        body = "".join(
            f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>"
            for name, value in rows
        )
        return f"<table><caption {left}><b>{escape(title)}</b></caption>{body}</table>"
