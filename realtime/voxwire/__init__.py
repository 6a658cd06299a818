"""Real-time text to speech.

`voxwire.client` and the plugins in `voxwire.integrations` are public. The rest is private, and changes without notice.
"""

__version__ = "0.1.0"
