<!-- `../build` fills in the values between @ signs. -->
<EnclaveConfiguration>
  <!-- "LK". Sealed keys are bound to it, so it must never change. -->
  <ProdID>0x4C4B</ProdID>
  <ISVSVN>@SVN@</ISVSVN>
  <DisableDebug>@DISABLE_DEBUG@</DisableDebug>

  <!-- Unbound: any host thread may take any free slot. -->
  <TCSPolicy>1</TCSPolicy>
  <TCSNum>@THREADS@</TCSNum>
  <TCSMaxNum>@THREADS@</TCSMaxNum>

  <!-- Equal bounds, so that no page is added while serving, even on processors that could. -->
  <StackMinSize>0x80000</StackMinSize>
  <StackMaxSize>0x80000</StackMaxSize>
  <HeapMinSize>@HEAP@</HeapMinSize>
  <HeapInitSize>@HEAP@</HeapInitSize>
  <HeapMaxSize>@HEAP@</HeapMaxSize>

  <MiscSelect>0</MiscSelect>
  <MiscMask>0xFFFFFFFF</MiscMask>
</EnclaveConfiguration>
