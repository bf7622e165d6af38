"""What is measured: whose voice it is, how it sounds, which words it says, and how fast it was made."""
