"""Real-time text to speech.

The only public module is `voxwire.client`. Every other module is private, and changes without notice.
"""

__version__ = "0.1.0"
