import os

# Some mirrors ask for a timeout of decades, which overflows the poll in httpcore2 2.19. The hub reads this on import.
A_DAY = 86_400
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > A_DAY:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(A_DAY)
