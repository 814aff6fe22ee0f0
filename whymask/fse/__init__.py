"""FSE, the explanation of SENet: how the prediction changes when each window is left out.

Plain functions on arrays. They know nothing of queues, so commands and workers share them.
"""
