"""A simulation of protection over the air: a loudspeaker adds a predicted sound to the speech in a room."""
