"""Why a loop is as fast as it is: causes, prediction and advice."""
