import io
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from sklearn import config_context

from resample_kit import InputError
from resample_kit.cli.plot import plot
from resample_kit.report.plot import plot_samplers


def get_points(axes):
    return [np.asarray(collection.get_offsets()) for collection in axes.collections]


@pytest.fixture
def data_path(make_table, tmp_path):
    X, y = make_table()
    X.join(y).to_csv(path := tmp_path / "data.csv", index=False)
    return path


def run_plot(*arguments):
    return CliRunner().invoke(plot, [*map(str, arguments)], catch_exceptions=False)


def test_default_samplers_get_one_panel_each(make_table):
    figure = plot_samplers(*make_table())
    assert [axes.get_title() for axes in figure.axes] == ["none", "smote", "gi-smote", "smotecu"]
    assert [len(collection) for collection in get_points(figure.axes[2])] == [150, 120, 30]
    assert figure.canvas.manager is None  # it is not registered with pyplot


@pytest.mark.parametrize("projection", ["pca", "tsne"])
@pytest.mark.parametrize("columns", ["a", "abc"])
def test_panels_share_one_projection(make_table, projection, columns):
    X, y = make_table((20, 8), columns=columns)
    before, after = plot_samplers(X.to_numpy(), list(y), ["none", "smote"], projection).axes
    majority, synthetic, minority = get_points(after)
    np.testing.assert_array_equal(np.vstack(get_points(before)), np.vstack([majority, minority]))
    assert len(synthetic) == 12
    assert (before.get_xlim(), before.get_ylim()) == (after.get_xlim(), after.get_ylim())


def test_synthetic_rows_do_not_affect_the_projection(make_table):
    X, y = make_table((20, 8))
    baseline, with_smote = (
        plot_samplers(X, y, ["none", *extra_samplers], "tsne") for extra_samplers in ([], ["smote"])
    )
    np.testing.assert_allclose(get_points(baseline.axes[0])[0], get_points(with_smote.axes[0])[0])


def test_large_table_is_subsampled_but_keeps_its_minority_class(make_table):
    figure = plot_samplers(*make_table((30_000, 20)), ["random-over"])
    majority, duplicates, minority = map(len, get_points(figure.axes[0]))
    assert majority <= 2_000
    assert (minority, duplicates) == (20, majority - 20)
    assert "of 30,020 rows" in figure.get_suptitle()


@pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph gives a UserWarning
def test_labels_are_not_parsed_as_mathtext(special_text_table):
    X, y = special_text_table
    figure = plot_samplers(X[90:], y[90:], "smote")
    figure.savefig(io.BytesIO())
    assert r"majority (\$\frac{\$ \u6545\u969c)" in [
        text.get_text() for text in figure.legends[0].texts
    ]


def test_duplicate_rows_are_jittered():
    X = np.random.default_rng(0).integers(2, size=(100, 2))
    [axes] = plot_samplers(X, np.arange(100) < 20, "none").axes
    assert len(np.unique(np.vstack(get_points(axes)), axis=0)) == 100
    assert "jittered" in axes.get_xlabel()


def test_single_row_class_is_reported(make_table):
    X, y = make_table()
    with pytest.warns(UserWarning, match="'yse'"):
        plot_samplers(X, ["yse", *y[1:]], "none")


def test_umap_requires_its_extra(make_table, monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(InputError, match="'umap' extra"):
        plot_samplers(*make_table(), projection="umap")


def test_command_writes_one_image(data_path):
    output = data_path.parent / "new" / "out.png"
    run_plot(data_path, "--sampler", "smote", "--param", "smote.ratio=0.5", "-o", output)
    assert list(output.parent.iterdir()) == [output]
    assert imread(output).std() > 0


def test_command_reports_an_excluded_column(make_table, tmp_path):
    X, y = make_table()
    X.assign(order_id=range(len(X))).join(y).to_csv(data_path := tmp_path / "data.csv", index=False)
    assert "Note: Column 'order_id'" in run_plot(data_path, "-o", tmp_path / "out.png").stderr


def test_command_rejects_an_output_that_is_the_input_or_not_an_image(data_path):
    before = data_path.read_bytes()
    (link := data_path.with_name("link.png")).symlink_to(data_path)
    for output, reason in (
        (link, "never overwritten"),
        (data_path.with_name("out.txt"), "ends in"),
    ):
        with pytest.raises(InputError, match=reason):
            run_plot(data_path, "-o", output)
    assert data_path.read_bytes() == before


@pytest.mark.parametrize("projection", ["pca", "tsne"])
def test_pandas_transform_output_does_not_change_the_plot(projection):
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) < 10
    default_figure = plot_samplers(X, y, "smote", projection)
    with config_context(transform_output="pandas"):
        pandas_figure = plot_samplers(X, y, "smote", projection)
    points = [
        figure.axes[0].collections[0].get_offsets() for figure in (default_figure, pandas_figure)
    ]
    np.testing.assert_array_equal(*points)
