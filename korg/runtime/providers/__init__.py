"""Calls the models of OpenAI, Anthropic, Ollama and compatible servers."""
