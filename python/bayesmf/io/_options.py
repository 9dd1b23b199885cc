"""What the user has said about a file. ``None`` means: work it out from the file."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of :func:`bayesmf.io.read`."""

    transpose: bool = False
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na_values: tuple[str, ...] = ()
    as_data: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    header: bool | None = None
    labels: str | bool | None = None
    skip_rows: int = 0
    sheet: str | None = None
    key: str | None = None
    long: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    feature_type: tuple[str, ...] = ()
    bands_first: bool = False
    censored: bool = False
    infinite: bool = False  # whether a cell may be infinite, as a standard deviation may
    needs_numbers: bool = True  # the imputer can use a table that has only text
    # Flags that name a column for the command's own use, so that it is read even if hidden.
    covariates: tuple[str, ...] = ()
    color_by: str | None = None
    # Names in `drop` and `labels` that came with a saved model, so the file need not have them.
    optional_columns: tuple[str, ...] = ()
    # Whether to leave the matrix in its file, if the format allows. None: only if it is large.
    on_disk: bool | None = False

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "ReadOptions":
        """From keywords, flags or JSON, which may have one word or any collection for a tuple."""
        given = {name: value for name, value in keywords.items() if value is not None}
        for name, words in given.items():
            if getattr(cls, name) == ():
                given[name] = (words,) if isinstance(words, str) else tuple(map(str, words))
        return cls(**given)

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"--sep must be one character, such as ';', but is {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', but is {self.decimal!r}.")
        if self.long and not len(self.long) == len(set(self.long)) == 3:
            raise ValueError("--long needs three different columns: ROW COLUMN VALUE.")
        if self.skip_rows < 0:
            raise ValueError(f"--skip-rows must be 0 or more, but is {self.skip_rows}.")
