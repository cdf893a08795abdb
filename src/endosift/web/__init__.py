"""The local server, and the pages that it serves: the app and the live page."""
