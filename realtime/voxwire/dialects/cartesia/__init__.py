"""Serves the text-to-speech API of Cartesia, under `/cartesia`."""
