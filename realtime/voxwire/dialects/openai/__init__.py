"""Private. The routes of OpenAI and vLLM-Omni."""
