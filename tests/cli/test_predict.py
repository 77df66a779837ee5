import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hebbkit as hk

TABLE = "mass,site,kind\n1.5,n,{0}\n1.2,s,{0}\n1.1,n,{0}\n8.5,n,{1}\n9.5,s,{1}\n9.1,s,{1}\n"
NEW_ROWS = "mass,site\n1.5,n\n9,n\n"
X = pd.DataFrame({"a": [0.5, 1.5, 2.0, 4.0], "b": [1.0, 0.5, 3.0, 2.5]})


@pytest.fixture
def predict(hebbkit):
    def run_predict(text, *options, model=None):
        if model is not None:
            hk.save(model, "model")
        Path("new.csv").write_text(text)
        return hebbkit("predict", "model", "new.csv", *options)

    return run_predict


@pytest.fixture
def train(hebbkit):
    def run_train(*options, labels=("light", "heavy"), rule="pseudoinverse"):
        Path("table.csv").write_text(TABLE.format(*labels))
        assert hebbkit("train", rule, "table.csv", "-o", "model", *options).status == 0

    return run_train


def test_columns_match_by_name_and_rows_keep_their_order(train, predict, monkeypatch):
    train()
    monkeypatch.setattr("hebbkit.io.preparation.dataset.CHUNK_ELEMENTS", 6)
    status, out, err = predict("note,Site,MASS\nx,n,9\ny,w,1\nz,,8\nz,S.,0.5\nz,s,7.5\n")
    assert (status, out) == (0, "kind\nheavy\nlight\nheavy\nlight\nheavy\n")
    assert "1 value that training never saw" in err
    assert "Filled 2 missing values with the training mean, in column 'site'" in err


@pytest.mark.parametrize(
    "labels",
    [
        ("2", "10"),
        ("True", "False"),
        ("+", "-"),
        ("+1", "-1"),
        ("1.0", "0.0"),
        ("1", "1.0"),
        ("02134", "10001"),
        ("3.10", "3.1"),
        ("1234567890123456789", "1234567890123456788"),
        ("NA", "EU"),
    ],
)
def test_labels_are_written_as_they_were_read(train, predict, labels):
    train(labels=labels)
    assert predict(NEW_ROWS).out.split() == ["kind", *labels]
    predict(NEW_ROWS, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["kind"].astype(str).tolist() == list(labels)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_formula_labels_are_read_back_unchanged(train, predict, suffix):
    train(labels=("=1+1", "-a"))
    predict(NEW_ROWS, "--id", "mass", "-o", f"out{suffix}")
    assert hk.read_table(f"out{suffix}")["kind"].tolist() == ["=1+1", "-a"]


def test_integer_labels_stay_numeric_in_python(train):
    train(labels=("1.0", "-1.0"))
    table = hk.read_table("table.csv")
    assert hk.load("model").score(table, table["kind"]) == 1


def test_failure_keeps_the_existing_output(train, predict):
    train()
    assert predict("mass,site\n1.5,n\n", "-o", "out.csv").out == ""
    assert "missing ('mass')" in predict("mas,site\n1.5,n\n", "-o", "out.csv").err
    typo = predict("mass,site\n1.5,n\n9o,s\n", "-o", "out.csv").err
    assert "new.csv: line 3, column 'mass': '9o' is not a number" in typo
    assert "--text" not in typo  # the model needs numbers, so that advice would fail
    assert Path("out.csv").read_text() == "kind\nlight\n"
    assert "overwrite an input" in predict("mass,site\n1.5,n\n", "-o", "model").err


def test_user_defined_rule_must_be_supplied_unchanged(train, predict):
    Path("custom.py").write_text(
        "import hebbkit as hk\n\n@hk.rule\ndef lms(s):\n    return s.target - s.net\n"
    )
    train("--epochs", 50, rule="custom.py:lms")
    assert "(option --rule)" in predict("mass,site\n9,n\n").err
    assert predict("mass,site\n9,n\n", "--rule", "custom.py:lms").out == "kind\nheavy\n"
    Path("custom.py").write_text(Path("custom.py").read_text().replace("s.net", "2 * s.net"))
    assert "(option --allow-changed-rules)" in predict(NEW_ROWS, "--rule", "custom.py:lms").err
    assert predict(NEW_ROWS, "--rule", "custom.py:lms", "--allow-changed-rules").status == 0


def test_a_model_with_feature_names_from_python(predict):
    model = hk.RuleRegressor("pseudoinverse").fit(X, 2 * X.a - X.b)
    status, out, err = predict("name,b,a\nx,1,5\ny,4,0.5\n", model=model)
    assert (status, err) == (0, "")
    assert pd.read_csv(io.StringIO(out))["prediction"].tolist() == pytest.approx([9, -3])
    assert "line 3, column 'a': the value is missing" in predict("b,a\n1,5\n4,\n").err


def test_a_model_without_names_takes_columns_in_order(predict):
    layer = hk.Layer("hebb", weights=[[1, 0], [1, 1]])
    assert predict("1,2\n3,4\n", model=layer).out == "output1,output2\n1,3\n3,7\n"
    assert "3 columns where the model needs 2" in predict("n,a,b\nx,1,2\n").err
    assert predict("n,a,b\nx,1,2\n", "--ignore", "n").out == "output1,output2\n1,3\n"


def test_transformer_writes_components(predict):
    model = hk.RuleTransformer(epochs=2, random_state=0).fit(X)
    output = pd.read_csv(io.StringIO(predict(X.to_csv(), model=model).out))
    assert list(output) == ["component1", "component2"]
    np.testing.assert_allclose(output, model.transform(X))


def test_memory_completes_missing_values(predict):
    memory = hk.Memory().store([[1, 1, -1, -1], [1, -1, 1, -1]])
    assert predict("a,b,c,d\n1,1,,-1\n", model=memory).out.split()[1] == "1,1,-1,-1"


def test_unusable_models_are_rejected(predict):
    assert "cannot predict for a table" in predict("1,2\n", model=hk.AdaptiveFilter(2)).err
    assert "no weights yet" in predict("1,2\n", model=hk.Layer("hebb")).err
    assert "not fitted" in predict("1,2\n", model=hk.SOM()).err
    Path("model").unlink()
    assert predict("1,2\n").err == "Error: model: No such file or directory\n"
    Path("model").write_text("a,b\n")
    assert predict("1,2\n") == (1, "", "Error: cannot load model: it is not a hebbkit model\n")


def test_identifier_is_copied_as_written(train, predict):
    train()
    out = predict("mass,key,site\n1.5,007,n\n9,NA,n\n9,12345678901234567890,s\n", "--id", "KEY").out
    assert out == "key,kind\n007,light\nNA,heavy\n12345678901234567890,heavy\n"


def test_identifier_may_be_an_input_or_the_target(train, predict):
    train()
    assert predict("mass,site\n1.50,n\n", "--id", "mass").out == "mass,kind\n1.50,light\n"
    out = predict("mass;site\n9,50;n\n", "--id", "mass", "--decimal", ",").out
    assert out == 'mass,kind\n"9,50",heavy\n'
    out = predict("mass,site,kind\n1.5,n,heavy\n", "--id", "kind").out
    assert out == "kind,predicted_kind\nheavy,light\n"


@pytest.mark.parametrize(("row", "column"), [("77,1.5,n", 1), ("1.5,n,77", 3), ("77,1.5,n,x", 1)])
def test_identifier_is_not_an_input_in_a_table_without_names(train, predict, row, column):
    train()
    assert predict(f"{row}\n{row}\n", "--id", column).out == "id,kind\n77,light\n77,light\n"


@pytest.mark.parametrize("chunk_elements", [3, 1000])
def test_row_without_input_values_gets_an_empty_prediction(
    train, predict, monkeypatch, chunk_elements
):
    train(labels=(2, 10))
    monkeypatch.setattr("hebbkit.io.preparation.dataset.CHUNK_ELEMENTS", chunk_elements)
    table = "key,mass,site\na,,\nb,1.5,n\n,,\nd,?,unseen\ne,9,n\n"
    _, out, err = predict(table, "--id", "key")
    assert out == "key,kind\na,\nb,2\n,\nd,\ne,10\n"
    assert "Gave no prediction for 3 rows with no input value (first: line 2)." in err
    assert "Filled" not in err
    predict(table, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["kind"].fillna(0).tolist() == [0, 2, 0, 0, 10]


def test_empty_line_of_a_single_column_keeps_the_alignment(train, predict):
    train("--ignore", "site")
    assert predict("mass\n1.5\n\n9\n1\n").out == 'kind\nlight\n""\nheavy\nlight\n'


def test_unused_columns_are_not_parsed(train, predict):
    train()
    out = predict("mass,level,site,kind\n1.5,0.5,n,1\n9,<0.01,n,=6\n9,0.7,n,2\n").out
    assert out.split() == ["kind", "light", "heavy", "heavy"]


@pytest.mark.parametrize("options", [[], ["--text", "region"]])
def test_category_spelled_like_a_missing_value(hebbkit, predict, options):
    Path("table.csv").write_text("region,y\n" + "NA,1.5\nEU,2.5\nAS,7.5\n" * 3)
    assert hebbkit("train", "pseudoinverse", "table.csv", "-o", "model", *options).status == 0
    _, out, err = predict("region\nNA\nNA\n")
    assert (list(map(float, out.split()[1:])), err) == (pytest.approx([1.5, 1.5]), "")


@pytest.mark.parametrize(
    "date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y"]
)
def test_dates_are_inputs_in_the_order_of_the_training_table(hebbkit, predict, date_format):
    dates = pd.date_range("2024-01-01", periods=9, freq="10D")
    table = pd.DataFrame({"day": dates.strftime(date_format), "y": np.arange(9) * 10 + 0.5})
    table.to_csv("table.csv", index=False)
    assert hebbkit("train", "pseudoinverse", "table.csv", "-o", "model").status == 0
    day = pd.Timestamp("2024-02-01").strftime(date_format)  # ambiguous without the training table
    output = pd.read_csv(io.StringIO(predict(f'day\n"{day}"\n', "--id", "day").out))
    assert output.to_dict("list") == {"day": [day], "y": [pytest.approx(31.5)]}


def test_ambiguous_dates_need_the_suggested_option(hebbkit, predict):
    Path("table.csv").write_text("day,y\n01/02/2024,0.5\n01/03/2024,1.5\n01/05/2024,3.5\n")
    command = "train", "pseudoinverse", "table.csv", "-o", "model"
    assert "--day-first or --month-first" in hebbkit(*command).err
    assert hebbkit(*command, "--month-first").status == 0
    assert float(predict("day\n01/04/2024\n").out.split()[1]) == pytest.approx(2.5)


def test_probabilities_need_a_probabilistic_model(train, predict):
    train()
    status, out, err = predict(NEW_ROWS, "--probabilities")
    assert (status, out) == (1, "")
    assert "does not estimate class probabilities" in err


def test_unsupported_output_suffix_is_rejected(train, predict):
    train()
    assert "the suffix .json is not supported" in predict(NEW_ROWS, "-o", "out.json").err
    assert not Path("out.json").exists()


@pytest.mark.parametrize(("class_count", "activation"), [(3, "bipolar_sigmoid"), (2, "tanh")])
def test_probabilities_estimate_the_class_frequencies(hebbkit, predict, class_count, activation):
    counts = np.array([[60, 20, 20], [10, 30, 60]])[:, :class_count]
    labels = ["01", "02", "03"][:class_count]
    rows = [
        f"{x},{label}\n" * counts[x, index] for x in (0, 1) for index, label in enumerate(labels)
    ]
    Path("table.csv").write_text("x,y\n" + "".join(rows))
    options = "--activation", activation, "--learning-rate=0.01", "--epochs=300", "-o", "model"
    assert hebbkit("train", "delta", "table.csv", *options).status == 0
    predict("x\n0\n1\n", "--probabilities", "-o", "out.parquet")
    output = pd.read_parquet("out.parquet")
    assert output.pop("y").tolist() == [labels[0], labels[-1]]
    assert list(output) == [f"probability_{label}" for label in labels]
    np.testing.assert_allclose(output, counts / counts.sum(axis=1, keepdims=True), atol=0.02)
    np.testing.assert_allclose(output.sum(axis=1), 1)


def test_invalid_date_is_reported_with_advice_that_applies(hebbkit, predict):
    Path("table.csv").write_text("day,y\n13/01/2024,0.5\n14/01/2024,1.5\n16/01/2024,3.5\n")
    assert hebbkit("train", "pseudoinverse", "table.csv", "-o", "model").status == 0
    err = predict("day\n15/01/2024\n01/15/2024\n").err
    assert "new.csv: line 3, column 'day': '01/15/2024' is not a valid date" in err
    assert "--text" not in err
    assert float(predict("day\n01/15/2024\n", "--month-first").out.split()[1]) == pytest.approx(2.5)


def test_last_row_of_empty_cells_keeps_the_alignment(train, predict):
    train()
    assert predict("mass,site\n1.5,n\n,\n\n").out == 'kind\nlight\n""\n'


def test_64_bit_integers_of_a_parquet_file_keep_their_digits(hebbkit):
    labels = 2**62 + np.array([0, 0, 1, 1])
    pd.DataFrame({"x": [0.5, 0.7, 8.5, 9.5], "y": labels}).to_parquet("table.parquet")
    assert hebbkit("train", "pseudoinverse", "table.parquet", "-o", "model").status == 0
    out = hebbkit("predict", "model", "table.parquet", "--id", "y").out
    assert out.split() == ["y,predicted_y", *(f"{label},{label}" for label in labels)]


def test_svmlight_file_may_omit_the_last_features(hebbkit):
    Path("train.svm").write_text("+1 1:2 3:1\n-1 2:1\n+1 1:3 3:2\n-1 2:4\n")
    Path("new.svm").write_text("0 2:4\n0 1:2\n")
    assert hebbkit("train", "pseudoinverse", "train.svm", "-o", "model").status == 0
    assert hebbkit("predict", "model", "new.svm").out.split() == ["label", "-1", "+1"]
