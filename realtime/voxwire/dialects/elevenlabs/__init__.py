"""Serves the text-to-speech API of ElevenLabs, under `/elevenlabs`."""
