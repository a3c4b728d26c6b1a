echo 'export AGENT_REGISTERED=1' >> "{{home}}/.profile"
