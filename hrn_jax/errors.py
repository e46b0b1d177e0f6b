"""The one error that is shown to a user as a message, with no traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""
