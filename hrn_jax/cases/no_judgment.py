"""Why a defendant gets no judgment, in the same words for every model."""

NEVER_NAMED = "The fact never names this defendant."
