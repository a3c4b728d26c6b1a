class GatewayBusy(Exception):
    pass


def send_text(recipient, message):
    raise RuntimeError("no gateway is configured")
