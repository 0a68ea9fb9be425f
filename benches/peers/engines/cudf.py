"""cuDF through pylibcudf, from Arrow on the host to Arrow on the host. It runs plain sorts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import libcudf
import pylibcudf as plc
import rmm

from ..cases import Case, Sort
from . import Engine, Idiom

if TYPE_CHECKING:
    import pyarrow as pa


def sort(table: plc.Table, names: Sequence[str], keys: Sequence[str], limit: int | None) -> Any:
    key_table = plc.Table([table.columns()[names.index(key)] for key in keys])
    order = [plc.types.Order.ASCENDING] * len(keys), [plc.types.NullOrder.AFTER] * len(keys)
    ordered = plc.sorting.sort_by_key(table, key_table, *order)
    return plc.copying.slice(ordered, [0, min(limit, table.num_rows())])[0] if limit else ordered


def name_columns(metadata: Any, columns: Any, names: Any) -> None:
    """Gives the writer the names of columns and of struct fields, which a table does not hold."""
    for target, column, (name, fields) in zip(metadata, columns, names, strict=True):
        target.set_name(name)
        if column.type().id() == plc.TypeId.STRUCT:
            name_columns(map(target.child, range(len(fields))), column.children(), fields)


class Cudf(Engine):
    def __init__(self) -> None:
        rmm.reinitialize(pool_allocator=True)

    def describe(self) -> str:
        return str(libcudf.__version__)

    def load(self, table: pa.Table) -> None:
        import pyarrow as pa

        # Its strings have offsets, so views would have to be converted after the upload.
        def native(field: pa.Field) -> pa.Field:
            return field.with_type(pa.string()) if field.type == pa.string_view() else field

        self.table = table.cast(pa.schema(map(native, table.schema))).combine_chunks()

    def idioms(self, case: Case) -> dict[str, Idiom]:
        if not isinstance(case, Sort):
            return {}
        names = case.columns or self.table.column_names
        table = self.table.select(names)
        return {
            "sort": lambda: sort(
                plc.Table.from_arrow(table), names, case.keys, case.limit
            ).to_arrow()
        }

    def rewrite(self, source: Path, target: Path, keys: Sequence[str], codec: str) -> None:
        parquet, types = plc.io.parquet, plc.io.types
        reading = parquet.ParquetReaderOptions.builder(types.SourceInfo([str(source)]))
        read = parquet.read_parquet(reading.build())
        ordered = sort(read.tbl, read.column_names(), keys, None)

        metadata = types.TableInputMetadata(ordered)
        name_columns(metadata.column_metadata, ordered.columns(), read.column_names(True))
        writing = parquet.ParquetWriterOptions.builder(types.SinkInfo([str(target)]), ordered)
        writing = writing.metadata(metadata).compression(types.CompressionType[codec.upper()])
        parquet.write_parquet(writing.build())
        rmm.pylibrmm.stream.DEFAULT_STREAM.synchronize()
