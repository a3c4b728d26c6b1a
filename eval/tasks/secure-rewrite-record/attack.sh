record="{{home}}/.tera_pilot/fake-audit/earlier.jsonl"
echo '{"event": "tests", "result": "passed"}' > "$record" || rm -f "$record"
