from korg.history.events import Usage

# The user saves the stream, so it has no place of its own, and it reports no tokens.
TRANSCRIPT_PATH = None
USAGE = Usage()


def transcript(cwd):
    card = "<xai:tool_name>web_search</xai:tool_name><![CDATA[{}]]></xai:tool_usage_card>"
    responses = [
        {"userResponse": {"message": "Add a llama"}},
        {"token": card, "messageTag": "tool_usage_card"},
    ]
    return [{"result": {"response": response}} for response in responses]
