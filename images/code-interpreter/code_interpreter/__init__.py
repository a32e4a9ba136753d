"""The server of the image code-interpreter-v1, which docs/code-interpreter.md describes.

It runs in the guest, so the host trusts nothing that it says. It asks for no credentials either:
whoever may reach its port may run code.
"""
