"""In a notebook, a plot does not also print the figures that it returns."""

import matplotlib.pyplot as plt
import pytest

from pyrandomforest import MDSplot, load_dataset, partialPlot, plot, randomForest, varImpPlot


@pytest.fixture
def output_of(capsys, monkeypatch, tmp_path):
    """Return a function that runs one cell of an IPython shell, and gives what it printed."""
    from IPython.core.interactiveshell import InteractiveShell

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    iris = load_dataset("iris")
    rf = randomForest("Species ~ .", iris, ntree=20, proximity=True, random_state=1)
    shell = InteractiveShell.instance()
    shell.display_formatter.ipython_display_formatter.enabled = True  # As it is in a notebook.
    shell.push({each.__name__: each for each in (MDSplot, partialPlot, plot, varImpPlot)})
    shell.push({"rf": rf, "iris": iris})

    def run(cell):
        shell.run_cell(cell).raise_error()
        return capsys.readouterr().out.removeprefix("Out[0]: ")  # A notebook has no such prompt.

    yield run
    plt.uninstall_repl_displayhook()  # Or a later test's pyplot would look for this shell.
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    "call",
    [
        "plot(rf)",
        "varImpPlot(rf)",
        "MDSplot(rf, iris.Species)",
        "partialPlot(rf, iris, 'Petal.Width')",
    ],
)
def test_a_plot_shows_no_figures(output_of, call):
    assert output_of(call) == ""


def test_figures_that_a_variable_holds_are_shown(output_of):
    assert "Petal.Width" in output_of("figures = varImpPlot(rf)\nfigures")
    assert output_of("figures = varImpPlot(rf)") == ""
    assert "Petal.Width" in output_of("figures")
