"""Agents that read a prompt and write a reply, such as language models."""
