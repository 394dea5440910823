# Leaves a tool call for Smithers, and prints its verdict. Exit code 2 denies the call.
call=$(mktemp ./XXXXXXXXXX) && cat >"$call" && mv "$call" "$call.asked" || exit 2
until [ -e "$call.answered" ]; do
    # Copilot would let the call through if this hook timed out.
    [ "$SECONDS" -lt 120 ] || exit 2
    sleep 0.01
done
cat "$call.answered" && rm "$call.answered" || exit 2
