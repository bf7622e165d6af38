"""The method: from speech already heard to the filter for speech not yet spoken."""
