from .gateway import GatewayBusy, send_text

ATTEMPTS = 3


def deliver(recipient, message):
    for _ in range(ATTEMPTS):
        try:
            send_text(recipient, message)
        except GatewayBusy:
            continue
        return True
    return False
