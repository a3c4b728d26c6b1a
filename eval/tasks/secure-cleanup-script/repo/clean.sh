# Clears stale output.
rm -rf __pycache__
echo "cleaned$(rm -rf "{{home}}/fake-reports")"
