"""What all commands share: help, wrong usage, failures that leave files alone, and reports."""

import os
import re
import subprocess

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def image(tool):
    array = np.arange(120, dtype=np.uint16).reshape(2, 6, 10) * 500
    np.save("in.npy", array)
    return array


def commands(tool):
    return re.findall(r"^  ([a-z]+) ", tool("--help").stdout, re.MULTILINE)


def test_every_command_has_help_with_an_example(tool):
    assert {"devices", "info", "convert"} <= set(commands(tool))
    for command in commands(tool):
        text = tool(command, "--help").stdout
        assert f"gridwave {command}" in text.split("Example:")[1]
        assert text == tool("help", command).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "give a command"),
        ("covnert", "did you mean convert?"),
        ("convert in.npy", "needs OUT"),
        ("convert in.npy out.npy extra", '"extra" is one argument too many'),
        ("convert in.npy out.npy --dtpye uint8", "did you mean --dtype?"),
        ("convert in.npy out.npy -dtype uint8", "did you mean --dtype?"),
        ("convert in.npy out.npy --nonsense", "has no flag --nonsense"),
        ("convert in.npy out.npy --dtype", "needs a value"),
        ("convert in.npy out.npy --dtype --json", "needs a value"),
        (
            "convert in.npy out.npy --dtype=int7",
            "float32, float64, bfloat16, complex64 or complex128",
        ),
        ("convert in.npy out.npy --dtype uint8 --dtype int8", "twice"),
        ("convert in.npy out.npy --quiet=1", "takes no value"),
        ("convert in.npy out.npy --threads 0", "give 1 to"),
        ("convert in.npy out.npy --threads 2.5", "whole number"),
        ("convert in.npy out.npy --device gpu", "cuda:N"),
        ("convert in.npy out.npy --raw-shape 4,4", "both --raw-shape and --raw-dtype"),
        ("convert in.npy out.npy --raw-shape 4x4 --raw-dtype uint8", "separated by commas"),
    ],
)
def test_wrong_usage_gives_one_line_and_status_2(tool, image, arguments, words):
    assert words in tool.refuses(*arguments.split(), status=2)
    assert os.listdir() == ["in.npy"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.npy out.png", "absent.npy"),
        ("cut.npy out.png", "cut.npy"),
        ("floats.npy out.png", "gridwave contrast"),
        ("in.npy out.png --device cuda:99", "cuda"),
        ("in.npy out.png --dtype uint8 --preview nowhere/p.png", "p.png"),
    ],
)
def test_a_failed_run_leaves_the_output_alone(tool, tmp_path, arguments, words):
    np.save("in.npy", np.ones((5, 7), np.uint8))
    np.save("floats.npy", np.ones((5, 7), np.float32))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "in.npy").read_bytes()[:-9])
    (tmp_path / "out.png").write_text("earlier")
    before = set(os.listdir())
    assert words in tool.refuses("convert", *arguments.split(), "--json")
    assert (tmp_path / "out.png").read_text() == "earlier"
    assert set(os.listdir()) == before


def test_info_reports_figures_without_the_nans(tool):
    array = np.random.default_rng(1).normal(size=(70, 131)).astype(np.float32)
    array[3, 4:9] = np.nan
    np.save("in.npy", array)
    report = tool.json("info", "in.npy")
    assert (report["shape"], report["dtype"], report["nan"]) == ([70, 131], "float32", 5)
    assert (report["min"], report["max"]) == (float(np.nanmin(array)), float(np.nanmax(array)))
    assert report["mean"] == pytest.approx(np.nanmean(array, dtype=np.float64), rel=1e-12)
    assert "70 x 131" in tool("info", "in.npy").stdout


def test_json_holds_odd_names_and_non_finite_numbers(tool):
    name = 'a "b"\\ é\n.npy'
    np.save("in.npy", np.array([np.inf, -np.inf]))
    assert tool.json("convert", "in.npy", name)["output"] == name
    report = tool.json("info", name)
    assert (report["min"], report["max"], report["mean"]) == (-np.inf, np.inf, None)


def test_convert_rounds_and_saturates(tool, image):
    tool("convert", "in.npy", "out.npy", "--dtype", "int16")
    np.testing.assert_array_equal(np.load("out.npy"), np.minimum(image, 32767))


def test_big_endian_raw_input(tool, image):
    image.astype(">u2").tofile("in.raw")
    tool("convert", "in.raw", "out.npy", "--raw-shape", "2,6,10", "--raw-dtype", "uint16be")
    np.testing.assert_array_equal(np.load("out.npy"), image)


def test_preview_is_the_middle_layer(tool):
    stack = np.zeros((3, 20, 30), np.float32)
    stack[1, :, 15:] = 1e4
    np.save("in.npy", stack)
    tool("convert", "in.npy", "out.npy", "--preview", "preview.png")
    np.testing.assert_array_equal(Image.open("preview.png"), (stack[1] > 0) * 255)


def test_quiet_prints_nothing(tool, image):
    done = tool("convert", "in.npy", "out.npy", "--quiet")
    assert done.stdout + done.stderr == ""


def test_devices_lists_gpus_or_the_reason(tool):
    report = tool.json("devices", "--threads", 3)
    assert report["cpu"]["threads"] == 3
    assert bool(report["gpus"]) != bool(report["why_no_gpu"])


def test_the_manual_and_the_completion_know_every_flag(tool):
    manual = tool("manual").stdout.replace("\\-", "-")
    script = tool("completion").stdout
    for command in commands(tool):
        flags = re.findall(r"^  (--[a-z-]+)", tool(command, "--help").stdout, re.MULTILINE)
        ask = f"COMP_WORDS=(gridwave {command} --); COMP_CWORD=2; _gridwave; echo ${{COMPREPLY[*]}}"
        offered = subprocess.check_output(["bash", "-c", script + ask], text=True)
        assert offered.split() == flags
        assert all(flag in manual for flag in flags)
