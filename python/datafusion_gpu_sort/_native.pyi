from typing import Any, final

from typing_extensions import disjoint_base

from ._data import ArrowData
from ._request import Request

__all__ = [
    "Indices",
    "Session",
    "Table",
    "__version__",
    "add_library_folder",
    "sort",
    "sort_indices",
]
__version__: str

@disjoint_base
class Table:
    @property
    def column_names(self) -> list[str]: ...
    @property
    def gpu_rows(self) -> int: ...
    @property
    def fallback_reasons(self) -> list[str]: ...
    def __len__(self) -> int: ...
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...

@final
class Indices(Table):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...

@final
class Session:
    def __new__(cls, settings: list[tuple[str, str]]) -> Session: ...
    def register(self, name: str, data: ArrowData) -> None: ...
    def sql(self, query: str) -> Table: ...

def add_library_folder(folder: str) -> None: ...
def sort(data: ArrowData, request: Request) -> Table: ...
def sort_indices(data: ArrowData, request: Request) -> Indices: ...
