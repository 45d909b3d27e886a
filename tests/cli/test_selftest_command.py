"""gridwave selftest"""


def test_the_reference_cases_pass(tool, device):
    report = tool.json("selftest", "--device", device)
    cases = {"histogram", "convolutionFFT2D", "simpleLayeredTexture", "FDTD3d"}
    cases |= {"median", "erosion", "label", "distance"}
    assert {trial["case"] for trial in report["trials"]} == cases
    for trial in report["trials"]:
        assert trial["device"] == device
        assert trial["error"] <= trial["tolerance"]
    assert report["passed"]
