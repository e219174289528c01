import openpyxl
import pytest

import linserve


@pytest.fixture
def workbook(tmp_path):
    def write(name, *rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / name)
        return tmp_path / name

    return write


def test_a_column_of_nothing_but_markers_is_read_quietly(workbook, caplog):
    rows = [[i * 7 % 11, ["NA", "N/A", "null"][i % 3], i % 5 + 0.5] for i in range(30)]

    model = linserve.train(workbook("rows.xlsx", ["x", "remark", "y"], *rows), target="y")

    assert [column.name for column in model.card.inputs] == ["x"]
    assert not caplog.records


def test_a_level_called_na_is_read_even_when_it_is_alone_in_its_column(workbook, caplog):
    rows = [[["NA", "EU"][i % 2], 10 * (i % 2) + i % 5 / 10] for i in range(30)]
    model = linserve.train(workbook("rows.xlsx", ["region", "y"], *rows), target="y")

    predictions = model.predict(workbook("new.xlsx", ["region", "y"], ["NA", 1], ["NA", 2]))

    assert predictions == pytest.approx([0.2, 0.2])
    assert not caplog.records
