"""Formulas against real R: each function's exact doubles, the terms' names, and their order."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from parity.r import run_r
from parity.r_datasets import DATASETS, FOLDER, export
from pyrandomforest.data import Schema, read_training

ROWS = 2000

MATHS = "log log2 log10 log1p sqrt exp expm1 sin cos tan atan sinh cosh tanh"
EXACT = "abs floor ceiling trunc sign round scale as.integer as.logical"
SUMMARIES = "mean median sum min max var sd"
TERMS = [
    *(f"{name}(a)" for name in MATHS.split()),
    *(f"{name}(b)" for name in EXACT.split()),
    *(f"I({name}({v}) + 0*g)" for name in SUMMARIES.split() for v in "abr"),
    *(f"I(a^{power})" for power in ["2", "3", "0.5", "-1", "-2", "1.7", "b", "g", "(1/3)"]),
    *(f"round({v}, {digits})" for v in "br" for digits in [-1, 1, 2, 5, 14, 20]),
    *(f"I({x}{sign}{y})" for sign in ["%%", "%/%"] for x, y in ["ba", "bg", "ab", ("r", 0.1)]),
    *"""
    asin(a/11); acos(a/11); log(b); I(b^3); I(b^.5); I(-a^2); I(2^-a); I(2^g^2); I(a-b-g+r)
    log(a,2); log(a,base=10); log(a,3); I(a/b*g); I(a*1e5+1e-4-0.001*123456789+1.50); I(a**2)
    scale(a); scale(r); scale(a,center=FALSE); scale(a,scale=F); scale(a,1,2); scale(m)
    I(a-mean(m,na.rm=TRUE)); I(a>quantile(a,.37)); I(0*a+quantile(b,0.123)); I(a*pi)
    pmin(a,b,3); pmax(m,b); pmax(m,b,na.rm=TRUE); is.na(m); I(!a>5); I(m>0&a>5); I(m>0|a>5)
    ifelse(m>0,a,-1); ifelse(is.na(m),0,m); ifelse(f=='u',a,b); I(f!="v"); I(o>"mid"); I(g=="2")
    I(g%in%c(1,3)); I(g%in%2:3); I(f%in%c("u","w")); as.numeric(f); as.numeric(factor(g*2))
    as.numeric(as.character(g)); factor(g); as.factor(g/4); ordered(g); as.ordered(f); factor(f)
    factor(g,levels=c(3,1,2)); factor(g,labels=c("p","q","p","r")); factor(g,labels="L")
    factor(ifelse(a>5,"hi","lo")); cut(a,3); cut(b,7); cut(b*1000,4); cut(a/1e6,3); cut(a,0:5)
    cut(a,c(0,5,10)); cut(b,c(-Inf,0,Inf)); cut(g,1:4,right=FALSE); cut(a,4,labels=FALSE)
    cut(g,1:4,include.lowest=TRUE); cut(g,1:4,include.lowest=TRUE,right=FALSE); cut(a*0+5,3)
    cut(a,quantile(a),include.lowest=TRUE); cut(a,seq(0,10,by=0.7)); cut(a,3,dig.lab=5)
    cut(a,2,c("lo","hi"),ordered_result=TRUE); cut(a+1000,5)
    cut(a,c(0,4.5,Inf)); I(as.Date("2020-01-01")+g)
    """.strip()
    .replace("\n", ";")
    .split(";"),
]
TERMS = [term.strip() for term in TERMS]

EVALUATE = """
m <- matrix(readBin("numbers", "double", 1e6), ncol = 5)
d <- data.frame(a = m[, 1], b = m[, 2], r = m[, 3], g = m[, 4], m = m[, 5])
d$f <- factor(c("w", "u", "v", "u")[d$g], c("w", "v", "u", "unused"))
d$o <- ordered(c("low", "mid", "top", "mid")[d$g], c("top", "mid", "low"))
result <- lapply(readLines("input"), function(text) {
  value <- suppressWarnings(eval(str2lang(text), d))
  list(name = deparse1(str2lang(text)), values = sprintf("%a", as.numeric(value)),
       levels = as.list(levels(value)), ordered = is.ordered(value))
})
"""

EXPAND = """
d <- as.data.frame(matrix(0, 1, 11, dimnames = list(NULL, c("y", letters[1:10]))))
result <- lapply(readLines("input"), function(text) {
  labels <- attr(terms(as.formula(text), data = d), "term.labels")
  as.list(unique(unlist(strsplit(labels, ":"))))
})
"""


def for_each_line(script, lines, folder):
    (folder / "input").write_text("\n".join(lines) + "\n")
    return json.loads(run_r(script + "cat(jsonlite::toJSON(result, auto_unbox = TRUE))", folder))


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {
            "a": rng.uniform(0, 10, ROWS),
            "b": rng.normal(0, 30, ROWS),
            "r": rng.integers(-9999, 9999, ROWS) / 200,
            "g": rng.integers(1, 5, ROWS).astype(float),
            "m": np.where(rng.random(ROWS) < 0.2, np.nan, rng.normal(size=ROWS)),
        }
    )
    folder = tmp_path_factory.mktemp("r")
    np.ascontiguousarray(data.to_numpy().T).tofile(folder / "numbers")
    code = data.g.to_numpy(int) - 1
    data["f"] = pd.Categorical(np.array(list("wuvu"))[code], ["w", "v", "u", "unused"])
    words = np.array(["low", "mid", "top", "mid"])[code]
    data["o"] = pd.Categorical(words, ["top", "mid", "low"], ordered=True)
    return data, dict(zip(TERMS, for_each_line(EVALUATE, TERMS, folder), strict=True))


@pytest.mark.parametrize("term", TERMS)
def test_a_term_has_the_name_levels_and_doubles_that_R_gives(computed, term):
    data, answer = computed[0], computed[1][term]
    expected = [float.fromhex(value.replace("NA", "nan")) for value in answer["values"]]
    training = read_training(f"~ {term}", data=data, scope={}, keep_missing=True)
    (variable,) = training.schema.predictors
    assert variable.name == answer["name"]
    assert list(map(str, variable.levels)) == answer["levels"]
    assert (variable.kind == "ordered") == answer["ordered"]
    np.testing.assert_array_equal(training.x[0], expected)
    loaded = Schema.from_json(json.loads(json.dumps(training.schema.to_json())))
    np.testing.assert_array_equal(loaded.encode(data[:40]).x[0], expected[:40])


def random_terms(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice("abcgj..")
    sign = rng.choice(["+", "+", "+", "-", ":", "*", "/", "%in%", "^"])
    if sign == "^":
        return f"({random_terms(rng, min(depth - 1, 1))})^{rng.choice([2, 3])}"
    left, right = random_terms(rng, depth - 1), random_terms(rng, depth - 1)
    return rng.choice([f"{left} {sign} {right}", f"({left}) {sign} ({right})"])


def test_random_formulas_give_the_columns_of_R_in_its_order(tmp_path):
    rng = random.Random(1)
    formulas = [f"y ~ {random_terms(rng, 3)}" for _ in range(1000)]
    data = pd.DataFrame(np.eye(11), columns=["y", *"abcdefghij"])
    wrong = []
    for formula, expected in zip(formulas, for_each_line(EXPAND, formulas, tmp_path), strict=True):
        try:
            names = read_training(formula, data=data, scope={}).schema.names
        except ValueError as error:
            if "cannot be part of an interaction" in str(error):  # As in (a - a):b.
                continue
            names = [] if "no predictors" in str(error) else str(error)
        if names != expected:
            wrong.append((formula, names, expected))
    assert not wrong, sorted(wrong, key=lambda case: len(case[0]))[:10]


@pytest.mark.parametrize("name", DATASETS)
def test_the_bundled_data_sets_are_those_of_R(name):
    assert json.loads((FOLDER / f"{name}.json").read_text()) == export(name)
