"""Other libraries' interfaces, over Tenorite's."""
