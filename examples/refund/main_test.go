package main

func Example() {
	main()
	// Output:
	// approval of refund {"order":1042,"cents":5000}: approve
	// question of refund {"order":1042,"cents":5000}: restart
	// done: {"cents":5000,"to":"voucher"}
	// payments: 1
}
