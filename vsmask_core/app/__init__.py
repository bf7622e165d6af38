"""What a person does with a profile: fit one, protect files, pipes and a microphone, and audit it."""
