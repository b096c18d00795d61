"""Folders as Hugging Face's datasets save them."""

import pyarrow as pa

from steplens import load_all


def write(path, rows):
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table)


def test_the_copies_that_map_left_beside_the_rows_are_not_runs(tmp_path):
    rows = [{"prompt": f"Shelf {number}?", "completion": "Empty."} for number in range(3)]
    write(tmp_path / "data-00000-of-00001.arrow", rows)
    write(tmp_path / "cache-0a1b.arrow", [row | {"input_ids": [1, 2]} for row in rows[:2]])
    assert [run.turns[0].task for run in load_all(tmp_path)] == [row["prompt"] for row in rows]
    assert len(load_all(tmp_path / "cache-0a1b.arrow")) == 2
