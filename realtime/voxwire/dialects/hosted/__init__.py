"""What the dialects of hosted services, ElevenLabs and Cartesia, have in common."""
