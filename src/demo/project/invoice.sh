# Prices are in cents.

# total PRICE QUANTITY DISCOUNT_PERCENT
total() {
    full=$(($1 * $2))
    echo $((full - $3))
}
