from importlib.metadata import version


def test_the_version_and_the_short_help_flag(command):
    assert command("--version")[:2] == (0, f"eigenshot {version('eigenshot')}\n")
    status, printed, _ = command("apply", "-h")
    assert status == 0 and "RESULT" in printed
