"""The benchmark's sentences: four short, six of middle length and two long."""

from importlib.resources import files

PROMPTS = tuple(files("voxwire.tools.bench").joinpath("prompts.txt").read_text("utf-8").splitlines())
